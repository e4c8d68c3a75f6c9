/* The operations on ACLs, SCRAM credentials and quotas. */
#ifndef REPL_CONTROLLER_SECURITY_H
#define REPL_CONTROLLER_SECURITY_H

#include "controller/decider.h"

extern const repl__operation repl__create_acls_operation;
extern const repl__operation repl__delete_acls_operation;
extern const repl__operation repl__alter_credentials_operation;
extern const repl__operation repl__alter_quotas_operation;

#endif
