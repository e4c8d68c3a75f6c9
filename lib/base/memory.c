#include "base/memory.h"

#include <string.h>

void *repl__alloc(const repl_allocator *mem, size_t bytes)
{
    return repl__realloc(mem, NULL, bytes);
}

void *repl__calloc(const repl_allocator *mem, size_t count, size_t item_bytes)
{
    size_t bytes = 0;
    if (__builtin_mul_overflow(count, item_bytes, &bytes))
        return NULL;
    void *block = repl__alloc(mem, bytes);
    return block ? memset(block, 0, bytes) : NULL;
}

void *repl__realloc(const repl_allocator *mem, void *ptr, size_t bytes)
{
    return bytes > PTRDIFF_MAX ? NULL : mem->resize(mem->user, ptr, bytes ? bytes : 1);
}

void repl__free(const repl_allocator *mem, void *ptr)
{
    if (ptr)
        mem->release(mem->user, ptr);
}

char *repl__strdup(const repl_allocator *mem, const char *text)
{
    return repl__strndup(mem, text, strlen(text));
}

char *repl__strndup(const repl_allocator *mem, const char *text, size_t length)
{
    char *copy = repl__alloc(mem, length + 1);
    if (!copy)
        return NULL;
    if (length)
        memcpy(copy, text, length);
    copy[length] = '\0';
    return copy;
}

int repl__grow(const repl_allocator *mem, void *items_address, size_t *capacity, size_t needed,
               size_t item_bytes)
{
    if (needed <= *capacity)
        return 0;
    size_t count = *capacity > SIZE_MAX / 2 ? needed : REPL__MAX(needed, *capacity * 2);
    size_t bytes = 0;
    if (__builtin_mul_overflow(count, item_bytes, &bytes))
        return REPL_ENOMEM;
    void *items = NULL;
    memcpy(&items, items_address, sizeof items);
    items = repl__realloc(mem, items, bytes);
    if (!items)
        return REPL_ENOMEM;
    memcpy(items_address, &items, sizeof items);
    *capacity = count;
    return 0;
}

static void swap(uint8_t *a, uint8_t *b, size_t bytes)
{
    for (; bytes >= 8; bytes -= 8, a += 8, b += 8) {
        uint8_t word[8];
        memcpy(word, a, 8);
        memcpy(a, b, 8);
        memcpy(b, word, 8);
    }
    for (size_t i = 0; i < bytes; i++) {
        uint8_t byte = a[i];
        a[i] = b[i];
        b[i] = byte;
    }
}

static void sift_down(uint8_t *items, size_t parent, size_t count, size_t bytes,
                      int (*compare)(const void *, const void *))
{
    for (size_t child = 2 * parent + 1; child < count; child = 2 * parent + 1) {
        if (child + 1 < count && compare(items + child * bytes, items + (child + 1) * bytes) < 0)
            child++;
        if (compare(items + parent * bytes, items + child * bytes) >= 0)
            return;
        swap(items + parent * bytes, items + child * bytes, bytes);
        parent = child;
    }
}

/* Heapsort, which no input can make quadratic. Sorted input is common and is left after one pass.
 */
void repl__sort(void *items, size_t count, size_t item_bytes,
                int (*compare)(const void *, const void *))
{
    uint8_t *base = items;
    size_t sorted = 1;
    while (sorted < count &&
           compare(base + (sorted - 1) * item_bytes, base + sorted * item_bytes) <= 0)
        sorted++;
    if (sorted >= count)
        return;
    for (size_t parent = count / 2; parent-- > 0;)
        sift_down(base, parent, count, item_bytes, compare);
    while (--count > 0) {
        swap(base, base + count * item_bytes, item_bytes);
        sift_down(base, 0, count, item_bytes, compare);
    }
}

void *repl__search(const void *key, const void *items, size_t count, size_t item_bytes,
                   int (*compare)(const void *, const void *))
{
    for (size_t low = 0; low < count;) {
        size_t middle = low + (count - low) / 2;
        uint8_t *item = (uint8_t *)items + middle * item_bytes;
        int order = compare(key, item);
        if (!order)
            return item;
        if (order > 0)
            low = middle + 1;
        else
            count = middle;
    }
    return NULL;
}

int repl__i32_order(const void *a, const void *b)
{
    return repl__order(*(const int32_t *)a, *(const int32_t *)b);
}

int repl__i64_order(const void *a, const void *b)
{
    return repl__order(*(const int64_t *)a, *(const int64_t *)b);
}
