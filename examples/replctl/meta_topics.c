/* The tables of topics and partitions. They can have a million rows, so their columns are measured
 * in a pass over the image and their text is never held. Topic names are plain ASCII. */
#include "replctl/meta_show.h"
#include "replctl/printer.h"

enum {
    NAME,
    LEADER,
    LEADER_EPOCH,
    PARTITION_EPOCH,
    REPLICAS,
    PADDED_COLUMNS
};

static const char *const headings[PADDED_COLUMNS] = {"PARTITION", "LEADER", "LEADER EPOCH",
                                                     "PARTITION EPOCH", "REPLICAS"};

static size_t padded(size_t width)
{
    return width < MOST_PADDED_WIDTH ? width : MOST_PADDED_WIDTH;
}

static void widen(size_t *column, size_t width)
{
    if (padded(width) > *column)
        *column = padded(width);
}

/* Ends a cell of that width. */
static inline void pad(printer *out, size_t column, size_t width)
{
    /* A fixed length is quicker to fill, and the printer has the room. */
    memset(printer_take(out, column - padded(width) + COLUMN_GAP), ' ',
           MOST_PADDED_WIDTH + COLUMN_GAP);
}

static void put_cell(printer *out, size_t column, const char *text)
{
    put_text(out, text);
    pad(out, column, strlen(text));
}

static inline size_t put_ids(printer *out, const int32_t *ids, uint32_t count)
{
    if (count)
        return put_numbers(out, ids, count);
    put_text(out, "-");
    return 1;
}

static inline void put_rare_ids(printer *out, const char *label, const int32_t *ids, uint32_t count)
{
    if (count) {
        put_text(out, label);
        put_numbers(out, ids, count);
    }
}

/* What few partitions have. */
static void put_rare_state(printer *out, const repl_meta_partition *state)
{
    put_rare_ids(out, " adding=", state->adding, state->adding_count);
    put_rare_ids(out, " removing=", state->removing, state->removing_count);
    put_rare_ids(out, " elr=", state->elr, state->elr_count);
    put_rare_ids(out, " last_known_elr=", state->last_known_elr, state->last_known_elr_count);
    if (state->recovery_state)
        put_text(out, " recovering");
}

static void put_topic_table(printer *out, const repl_meta_topic *topics)
{
    size_t name_column = strlen("TOPIC");
    for (const repl_meta_topic *topic = topics; topic->name; topic++)
        widen(&name_column, topic->name_length);
    put_text(out, "\n");
    put_cell(out, name_column, "TOPIC");
    put_cell(out, REPL_UUID_TEXT_SIZE - 1, "ID");
    put_text(out, "PARTITIONS\n");
    for (const repl_meta_topic *topic = topics; topic->name; topic++) {
        put_bytes(out, topic->name, topic->name_length);
        pad(out, name_column, topic->name_length);
        put_cell(out, REPL_UUID_TEXT_SIZE - 1, text_of_id(&topic->id).text);
        put_number(out, (int32_t)topic->partition_count);
        put_text(out, "\n");
    }
}

typedef struct partition_table {
    printer *out;
    const repl_meta_topic *topic;
    size_t columns[PADDED_COLUMNS];
} partition_table;

/* An epoch is never wider than its heading. */
static int measure_partition(void *user, const repl_meta_partition *state)
{
    size_t *columns = user;
    size_t width = state->replica_count ? state->replica_count - 1 : 1;
    for (uint32_t i = 0; i < state->replica_count; i++)
        width += width_of_number(state->replicas[i]);
    widen(&columns[REPLICAS], width);
    widen(&columns[LEADER], state->leader < 0 ? 1 : width_of_number(state->leader));
    return 0;
}

static int put_partition(void *user, const repl_meta_partition *state)
{
    const partition_table *table = user;
    const size_t *columns = table->columns;
    printer *out = table->out;
    put_bytes(out, table->topic->name, table->topic->name_length);
    put_text(out, "-");
    pad(out, columns[NAME], table->topic->name_length + 1 + put_number(out, state->partition));
    pad(out, columns[LEADER], put_ids(out, &state->leader, state->leader >= 0));
    pad(out, columns[LEADER_EPOCH], put_number(out, state->leader_epoch));
    pad(out, columns[PARTITION_EPOCH], put_number(out, state->partition_epoch));
    pad(out, columns[REPLICAS], put_ids(out, state->replicas, state->replica_count));
    put_ids(out, state->isr, state->isr_count);
    put_rare_state(out, state);
    put_text(out, "\n");
    return 0;
}

static void put_partition_table(printer *out, const repl_meta_image *image,
                                const repl_meta_topic *topics)
{
    partition_table table = {.out = out};
    for (size_t i = 0; i < PADDED_COLUMNS; i++)
        table.columns[i] = strlen(headings[i]);
    /* The image's own order misses the cache least. */
    repl_meta_topic topic = {.size = sizeof topic};
    for (size_t i = 0; !repl_meta_image_topic_at(image, i, &topic); i++) {
        if (topic.partition_count)
            widen(&table.columns[NAME],
                  topic.name_length + 1 + width_of_number(topic.partition_end - 1));
        repl_meta_image_partitions(image, &topic.id, measure_partition, table.columns);
    }
    put_text(out, "\n");
    for (size_t i = 0; i < PADDED_COLUMNS; i++)
        put_cell(out, table.columns[i], headings[i]);
    put_text(out, "ISR\n");
    for (table.topic = topics; table.topic->name; table.topic++)
        repl_meta_image_partitions(image, &table.topic->id, put_partition, &table);
}

void print_topics(const repl_meta_image *image, const repl_meta_topic *topics)
{
    printer out;
    printer_start(&out, stdout);
    if (topics->name)
        put_topic_table(&out, topics);
    if (repl_meta_image_count(image, REPL_META_PARTITION))
        put_partition_table(&out, image, topics);
    printer_flush(&out);
}

void print_partition(const repl_meta_partition *state)
{
    printf(" leader=%d leader_epoch=%d partition_epoch=%d replicas=", state->leader,
           state->leader_epoch, state->partition_epoch);
    printer out;
    printer_start(&out, stdout);
    put_ids(&out, state->replicas, state->replica_count);
    put_text(&out, " isr=");
    put_ids(&out, state->isr, state->isr_count);
    put_rare_state(&out, state);
    printer_flush(&out);
}
