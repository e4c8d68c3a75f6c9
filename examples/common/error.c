#include "common/error.h"

#include <stdarg.h>

void fill_error(repl_error *err, int code, const char *format, ...)
{
    if (!err)
        return;
    *err = (repl_error){.size = sizeof *err, .code = code, .offset = -1, .position = -1};
    va_list args;
    va_start(args, format);
    vsnprintf(err->message, sizeof err->message, format, args);
    va_end(args);
}
