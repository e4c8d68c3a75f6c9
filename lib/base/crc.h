/* CRC-32C (Castagnoli). The code path is chosen on each call from the CPU's feature bits, so
 * there is no state to set up. */
#ifndef REPL_BASE_CRC_H
#define REPL_BASE_CRC_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* crc is 0, or the result for the bytes that come before these. */
uint32_t repl__crc32c(uint32_t crc, const void *data, size_t length);

typedef enum repl__crc_path {
    REPL__CRC_TABLE,
    REPL__CRC_SSE42,
    REPL__CRC_PCLMUL,
    REPL__CRC_VPCLMUL_256,
    REPL__CRC_VPCLMUL,
    REPL__CRC_ARMV8,
    REPL__CRC_PATH_COUNT
} repl__crc_path;

/* For tests and benchmarks. repl__crc32c_on needs a path that is available. */
bool repl__crc_path_available(repl__crc_path path);
uint32_t repl__crc32c_on(repl__crc_path path, uint32_t crc, const void *data, size_t length);

#endif
