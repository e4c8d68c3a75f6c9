/* repld's command line and configuration file. Every flag is shorthand for a setting, but for
 * --take-over, which a file cannot ask for. */
#ifndef REPLD_CONFIG_H
#define REPLD_CONFIG_H

#include <librepl/host.h>
#include <stdbool.h>

/* Applies the settings to the host's engine, and checks them. Sets *dir, which stays NULL for
 * log.dirs, and the flags of options. The result is FLAGS_GO_ON, or an exit status after help or an
 * error has been printed. */
int config_read(repl_host *host, int argc, char **argv, const char **dir,
                repl_node_options *options);
/* Whether the settings name no source and no controllers. */
bool config_leads_alone(const repl_host *host);

#endif
