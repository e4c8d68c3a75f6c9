/* Images and changes for people: tables whose columns fit their content. */
#include "replctl/meta_show.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "common/text.h"

#define MOST_COLUMNS 8
#define MOST_TOPIC_NAME_BYTES 249

/* Rows are collected as text, with a tab after each cell but the last. Cells hold no controls. */
typedef struct table {
    FILE *rows;
    char *text;
    size_t length;
} table;

static bool table_open(table *sheet, const char *heading)
{
    *sheet = (table){0};
    sheet->rows = open_memstream(&sheet->text, &sheet->length);
    if (sheet->rows)
        fprintf(sheet->rows, "%s\n", heading);
    return sheet->rows != NULL;
}

static int width_of(const char *cell, size_t length)
{
    int width = 0;
    for (size_t i = 0; i < length && width < MOST_PADDED_WIDTH; i++)
        width += (cell[i] & 0xc0) != 0x80;
    return width;
}

static void table_walk(const char *text, int *widths, bool printing)
{
    for (size_t column = 0; *text; text++) {
        size_t length = strcspn(text, "\t\n");
        int width = width_of(text, length);
        bool ends_row = text[length] == '\n';
        if (width > widths[column])
            widths[column] = width;
        if (printing)
            printf("%.*s%*s", (int)length, text, ends_row ? 0 : widths[column] - width + COLUMN_GAP,
                   ends_row ? "\n" : "");
        column = ends_row ? 0 : column + 1;
        text += length;
    }
}

/* Prints it unless it has only its heading. */
static bool table_close(table *sheet)
{
    bool is_whole = !ferror(sheet->rows);
    is_whole = fclose(sheet->rows) == 0 && is_whole;
    if (is_whole && strchr(sheet->text, '\n')[1]) {
        int widths[MOST_COLUMNS] = {0};
        putchar('\n');
        table_walk(sheet->text, widths, false);
        table_walk(sheet->text, widths, true);
    }
    free(sheet->text);
    return is_whole;
}

/* A number that Kafka gives a meaning, and the field that holds it. */
typedef struct named_number {
    int32_t kind;
    int32_t number;
    const char *field;
    const char *name;
} named_number;

#define ACL REPL_META_ACCESS_CONTROL_ENTRY

static const named_number named_numbers[] = {
    {REPL_META_CONFIG, 2, "resource_type", "topic"},
    {REPL_META_CONFIG, 4, "resource_type", "broker"},
    {REPL_META_CONFIG, 8, "resource_type", "broker-logger"},
    {REPL_META_CONFIG, 16, "resource_type", "client-metrics"},
    {REPL_META_CONFIG, 32, "resource_type", "group"},
    {ACL, 2, "resource_type", "topic"},
    {ACL, 3, "resource_type", "group"},
    {ACL, 4, "resource_type", "cluster"},
    {ACL, 5, "resource_type", "transactional-id"},
    {ACL, 6, "resource_type", "delegation-token"},
    {ACL, 7, "resource_type", "user"},
    {ACL, 3, "pattern_type", "literal"},
    {ACL, 4, "pattern_type", "prefixed"},
    {ACL, 2, "permission_type", "deny"},
    {ACL, 3, "permission_type", "allow"},
    {ACL, 2, "operation", "all"},
    {ACL, 3, "operation", "read"},
    {ACL, 4, "operation", "write"},
    {ACL, 5, "operation", "create"},
    {ACL, 6, "operation", "delete"},
    {ACL, 7, "operation", "alter"},
    {ACL, 8, "operation", "describe"},
    {ACL, 9, "operation", "cluster-action"},
    {ACL, 10, "operation", "describe-configs"},
    {ACL, 11, "operation", "alter-configs"},
    {ACL, 12, "operation", "idempotent-write"},
    {ACL, 13, "operation", "create-tokens"},
    {ACL, 14, "operation", "describe-tokens"},
    {ACL, 15, "operation", "two-phase-commit"},
    {REPL_META_USER_SCRAM_CREDENTIAL, 1, "mechanism", "SCRAM-SHA-256"},
    {REPL_META_USER_SCRAM_CREDENTIAL, 2, "mechanism", "SCRAM-SHA-512"},
};

/* The table for one kind of entry. */
typedef struct entry_table {
    int32_t kind;
    const char *name;
    const char *heading;
    const char *fields[MOST_COLUMNS];
} entry_table;

static const entry_table entry_tables[] = {
    {REPL_META_FEATURE_LEVEL, "feature", "FEATURE\tLEVEL", {"name", "feature_level"}},
    {REPL_META_REGISTER_BROKER,
     "broker",
     "BROKER\tEPOCH\tFENCED\tSTOPPING\tRACK\tLISTENERS",
     {"broker_id", "broker_epoch", "fenced", "in_controlled_shutdown", "rack", "end_points"}},
    {REPL_META_REGISTER_CONTROLLER,
     "controller",
     "CONTROLLER\tLISTENERS",
     {"controller_id", "end_points"}},
    {REPL_META_CONFIG,
     "config",
     "CONFIG OF\tNAMED\tSETTING\tVALUE",
     {"resource_type", "resource_name", "name", "value"}},
    {REPL_META_CLIENT_QUOTA, "quota", "QUOTA\tVALUE\tFOR", {"key", "value", "entity"}},
    {REPL_META_PRODUCER_IDS, "producer_ids", "NEXT PRODUCER ID", {"next_producer_id"}},
    {ACL,
     "acl",
     "ACL\tPRINCIPAL\tHOST\tOPERATION\tON\tNAMED\tPATTERN",
     {"permission_type", "principal", "host", "operation", "resource_type", "resource_name",
      "pattern_type"}},
    {REPL_META_USER_SCRAM_CREDENTIAL,
     "credential",
     "USER\tMECHANISM\tITERATIONS\tSALT\tSTORED KEY\tSERVER KEY",
     {"name", "mechanism", "iterations", "salt", "stored_key", "server_key"}},
    {REPL_META_DELEGATION_TOKEN,
     "token",
     "TOKEN\tOWNER\tRENEWERS\tEXPIRES",
     {"token_id", "owner", "renewers", "expiration_timestamp"}},
};

#define ENTRY_TABLE_COUNT (sizeof entry_tables / sizeof entry_tables[0])

const char *name_of_kind(int32_t kind)
{
    for (size_t i = 0; i < ENTRY_TABLE_COUNT; i++)
        if (entry_tables[i].kind == kind)
            return entry_tables[i].name;
    if (kind == REPL_META_VOTERS)
        return "voters";
    return kind == REPL_META_TOPIC ? "topic" : "partition";
}

/* Prints the named members of each item of a list, with the separators between them. */
static void print_items(FILE *out, const repl_meta_record *entry, const char *list,
                        const char *const *members, const char *const *separators,
                        const meta_style *style)
{
    for (uint64_t item = 0; item < field_of(entry, list).length; item++) {
        fputs(item ? " " : "", out);
        for (size_t i = 0; members[i]; i++) {
            char path[128];
            snprintf(path, sizeof path, "%s.%" PRIu64 ".%s", list, item, members[i]);
            if (field_of(entry, path).kind == REPL_META_VALUE_NULL)
                fputs("(default)", out);
            else
                field_to_text(out, entry, path, style);
            fputs(separators[i], out);
        }
    }
}

static void print_endpoints(FILE *out, const repl_meta_record *entry, const char *list,
                            const meta_style *style)
{
    print_items(out, entry, list, (const char *[]){"name", "host", "port", NULL},
                (const char *[]){"://", ":", ""}, style);
}

static void print_cell(FILE *out, const repl_meta_record *entry, const char *field,
                       const meta_style *style)
{
    repl_meta_value value = field_of(entry, field);
    for (size_t i = 0; i < sizeof named_numbers / sizeof named_numbers[0]; i++) {
        const named_number *named = &named_numbers[i];
        if (named->kind == repl_meta_record_kind(entry) && named->number == value.number &&
            strcmp(named->field, field) == 0) {
            fputs(named->name, out);
            return;
        }
    }
    if (value.kind == REPL_META_VALUE_NULL)
        fputs("-", out);
    else if (strcmp(field, "end_points") == 0)
        print_endpoints(out, entry, field, style);
    else if (strcmp(field, "entity") == 0)
        print_items(out, entry, field, (const char *[]){"entity_type", "entity_name", NULL},
                    (const char *[]){"=", ""}, style);
    else if (strcmp(field, "expiration_timestamp") == 0)
        fputs(time_text(value.number).text, out);
    else
        field_to_text(out, entry, field, style);
}

static bool print_entries(const repl_meta_image *image, const entry_table *shape,
                          const meta_style *style)
{
    table sheet;
    if (!table_open(&sheet, shape->heading))
        return false;
    const repl_meta_record *entry;
    for (size_t i = 0; (entry = repl_meta_image_entry_at(image, shape->kind, i)); i++) {
        for (const char *const *field = shape->fields; *field; field++) {
            print_cell(sheet.rows, entry, *field, style);
            fputc(field[1] ? '\t' : '\n', sheet.rows);
        }
    }
    return table_close(&sheet);
}

static bool print_voters(const repl_meta_record *voters, const meta_style *style)
{
    table sheet;
    if (!table_open(&sheet, "VOTER\tDIRECTORY\tLISTENERS"))
        return false;
    for (uint64_t i = 0; i < field_of(voters, "voters").length; i++) {
        static const char *const fields[] = {"voter_id", "voter_directory_id"};
        char path[64];
        for (size_t k = 0; k < sizeof fields / sizeof fields[0]; k++) {
            snprintf(path, sizeof path, "voters.%" PRIu64 ".%s", i, fields[k]);
            field_to_text(sheet.rows, voters, path, style);
            fputc('\t', sheet.rows);
        }
        snprintf(path, sizeof path, "voters.%" PRIu64 ".endpoints", i);
        print_endpoints(sheet.rows, voters, path, style);
        fputc('\n', sheet.rows);
    }
    return table_close(&sheet);
}

static bool print_tables(const repl_meta_image *image, const repl_meta_topic *topics,
                         const repl_meta_record *voters, const meta_style *style)
{
    repl_meta_provenance provenance = {.size = sizeof provenance};
    repl_meta_image_provenance(image, &provenance);
    if (provenance.offset < 0)
        puts("Metadata with no offset");
    else
        printf("Metadata at offset %" PRId64 ", epoch %d, %s\n", provenance.offset,
               provenance.epoch, time_text(provenance.timestamp_ms).text);
    bool is_whole = true;
    for (size_t i = 0; is_whole && i < ENTRY_TABLE_COUNT; i++) {
        if (entry_tables[i].kind == REPL_META_CONFIG) {
            is_whole = !voters || print_voters(voters, style);
            print_topics(image, topics);
        }
        is_whole = is_whole && print_entries(image, &entry_tables[i], style);
    }
    return is_whole;
}

static int compare_topics(const void *a, const void *b)
{
    return strcmp(((const repl_meta_topic *)a)->name, ((const repl_meta_topic *)b)->name);
}

/* Ended by one with no name; NULL if memory runs out. The names are copied side by side into
 * *names, since sorting them where they lie in the image would miss the cache at each step. */
static repl_meta_topic *topics_by_name(const repl_meta_image *image, char **names)
{
    size_t count = repl_meta_image_count(image, REPL_META_TOPIC);
    repl_meta_topic *topics = calloc(count + 1, sizeof *topics);
    /* Only the pages that are written take memory. */
    char *name = *names = calloc(count + 1, MOST_TOPIC_NAME_BYTES + 1);
    if (!topics || !name) {
        free(topics);
        return NULL;
    }
    for (size_t i = 0; i < count; i++) {
        topics[i].size = sizeof topics[i];
        repl_meta_image_topic_at(image, i, &topics[i]);
        topics[i].name = memcpy(name, topics[i].name, topics[i].name_length);
        name += topics[i].name_length + 1;
    }
    qsort(topics, count, sizeof *topics, compare_topics);
    return topics;
}

int show_image(const repl_meta_image *image, const meta_style *style, repl_error *err)
{
    repl_meta_record *voters;
    int rc = repl_meta_image_voters(image, &voters, err);
    if (rc && rc != REPL_ENOTFOUND)
        return rc;
    char *names;
    repl_meta_topic *topics = topics_by_name(image, &names);
    bool is_whole = topics != NULL;
    if (topics && style->as_json)
        image_to_json(image, topics, voters, style);
    else if (topics)
        is_whole = print_tables(image, topics, voters, style);
    free(topics);
    free(names);
    repl_meta_record_free(voters);
    if (is_whole)
        return 0;
    snprintf(err->message, sizeof err->message, "out of memory");
    return err->code = REPL_ENOMEM;
}

static void print_partition_state(const repl_meta_image *image, const repl_meta_change *change)
{
    repl_meta_partition state = {.size = sizeof state};
    if (!repl_meta_image_partition(image, &change->topic_id, change->partition, &state))
        print_partition(&state);
}

static void print_entry_state(const repl_meta_record *entry, const meta_style *style)
{
    const entry_table *shape = entry_tables;
    while (shape->kind != repl_meta_record_kind(entry))
        shape++;
    for (const char *const *field = shape->fields; *field; field++) {
        printf(" %s=", *field);
        print_cell(stdout, entry, *field, style);
    }
}

static void print_change(const repl_meta_change *change, const change_context *context)
{
    bool is_removal = change->action == REPL_META_REMOVED;
    const char *sign = change->action == REPL_META_ADDED ? "+" : "~";
    printf("%" PRId64 " %s %s", context->offset, is_removal ? "-" : sign,
           name_of_kind(change->kind));
    if (change->kind == REPL_META_TOPIC) {
        printf(" %s id=%s", change->topic, text_of_id(&change->topic_id).text);
    } else if (change->kind == REPL_META_PARTITION) {
        printf(" %s-%d", change->topic, change->partition);
        print_partition_state(is_removal ? context->before : context->after, change);
    } else if (change->kind == REPL_META_VOTERS) {
        record_to_text(is_removal ? change->before : change->after, context->style);
    } else {
        print_entry_state(is_removal ? change->before : change->after, context->style);
    }
    putchar('\n');
}

static int on_change(void *user, const repl_meta_change *change)
{
    change_context *context = user;
    /* The changes of its partitions say it all. */
    if (change->kind == REPL_META_TOPIC && change->action == REPL_META_CHANGED)
        return 0;
    context->count++;
    (context->style->as_json ? change_to_json : print_change)(change, context);
    return 0;
}

static bool are_equal(repl_meta_record *a, repl_meta_record *b)
{
    const uint8_t *a_data;
    const uint8_t *b_data;
    size_t a_length;
    size_t b_length;
    return !repl_meta_record_encode(a, &a_data, &a_length, NULL) &&
           !repl_meta_record_encode(b, &b_data, &b_length, NULL) && a_length == b_length &&
           memcmp(a_data, b_data, a_length) == 0;
}

/* A delta lists the changes that metadata records make, and the voters come in control records. */
static void show_change_of_voters(change_context *context)
{
    repl_meta_record *before;
    repl_meta_record *after;
    repl_meta_image_voters(context->before, &before, NULL);
    repl_meta_image_voters(context->after, &after, NULL);
    repl_meta_change change = {.size = sizeof change,
                               .action = REPL_META_CHANGED,
                               .kind = REPL_META_VOTERS,
                               .before = before,
                               .after = after};
    if (!before || !after)
        change.action = after ? REPL_META_ADDED : REPL_META_REMOVED;
    if (before && after ? !are_equal(before, after) : before || after)
        on_change(context, &change);
    repl_meta_record_free(before);
    repl_meta_record_free(after);
}

size_t show_changes(const repl_meta_delta *delta, const repl_meta_image *image,
                    const meta_style *style)
{
    repl_meta_provenance provenance = {.size = sizeof provenance};
    repl_meta_image_provenance(image, &provenance);
    change_context context = {repl_meta_delta_base(delta), image, provenance.offset, style, 0};
    show_change_of_voters(&context);
    repl_meta_delta_changes(delta, on_change, &context);
    return context.count;
}
