/* What repld tells a service manager, by systemd's protocols: see sd_notify(3) and systemd.exec(5).
 */
#ifndef REPLD_SERVICE_H
#define REPLD_SERVICE_H

#include <stdbool.h>

#include "common/text.h"

/* Whether standard error goes to the journal, which adds the time to each line. */
bool service_has_journal(void);
/* Sends NAME=VALUE lines to NOTIFY_SOCKET, if that is set. Returns 0 or an errno value. With
 * may_drop it gives up at once if the manager is behind. */
int service_notify(bool may_drop, const char *format, ...) TEXT_PRINTF(2, 3);

#endif
