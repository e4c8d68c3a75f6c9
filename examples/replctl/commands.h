/* replctl's commands. argv[0] is the command's name, and the result is a STATUS_*. */
#ifndef EXAMPLES_REPLCTL_COMMANDS_H
#define EXAMPLES_REPLCTL_COMMANDS_H

#include <librepl/host.h>
#include <librepl/repl.h>

#include "common/flags.h"

int command_dump(int argc, char **argv);
int command_verify(int argc, char **argv);
int command_recover(int argc, char **argv);
int command_repair(int argc, char **argv);
int command_meta(int argc, char **argv);
int command_tier(int argc, char **argv);
int command_adopt(int argc, char **argv);

/* An engine that prints its warnings and errors. flags are REPL_ENV_*. */
int command_engine(uint32_t flags, repl_engine **out, repl_error *err);
/* The same inside a host. */
int command_host(repl_host **out, repl_error *err);
/* Prints the error. Returns STATUS_DAMAGE for REPL_ECORRUPT, and STATUS_FAILED for the rest. */
int command_failed(const repl_error *err);

#endif
