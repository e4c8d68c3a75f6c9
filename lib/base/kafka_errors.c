#include "base/kafka_errors.h"

const char *repl__kafka_error_name(int code)
{
    switch (code) {
#define X(name, number)                                                                            \
    case number:                                                                                   \
        return #name;
        REPL__KAFKA_ERRORS(X)
#undef X
    default:
        return "UNKNOWN";
    }
}
