/* Lets programs link until the cleaner's own definitions exist. */
#include "log/clean.h"

__attribute__((weak)) void repl__clean_check(repl_log *log)
{
    (void)log;
}

__attribute__((weak)) void repl__clean_abort(repl_log *log)
{
    (void)log;
}
