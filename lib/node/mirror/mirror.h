/* The state that a mirror's files share.
 *
 *   mirror.c   the mode: the source's brokers and leaders, and stopping
 *   topics.c   which topics are copied, their generations, and what retention may drop
 *   survey.c   asks the source for settings, ACLs and groups' offsets
 *   notes.c    makes the tier's notes of the answers */
#ifndef REPL_NODE_MIRROR_MIRROR_H
#define REPL_NODE_MIRROR_MIRROR_H

#include "base/pattern.h"
#include "net/client.h"
#include "net/metadata_client.h"
#include "node/lone.h"
#include "tier/cluster_notes.h"

typedef enum repl__source_policy {
    REPL__SOURCE_POLICY_UNKNOWN,
    REPL__SOURCE_DELETES,
    REPL__SOURCE_COMPACTS
} repl__source_policy;

/* A topic that the mirror is to copy, as the source last described it. */
typedef struct repl__source_topic {
    repl__table_node node;
    repl__link link;        /* Those whose settings were asked for longest ago come first. */
    repl_uuid id;           /* The mirror's; zero until it has the topic. */
    repl_uuid source_id;    /* Zero while the source gives none. */
    repl_uuid successor_id; /* Of a new generation that the last answer had, or zero. */
    int32_t partition_count, leader_epoch;
    repl__source_policy policy;
    uint64_t answer_serial; /* Of the last Metadata answer that had it. */
    uint64_t listed_serial; /* Of the last that named it, also with an error. */
    bool is_unreadable, hides_configs;
    bool has_configs; /* In this survey, which owns them. */
    repl__noted_configs configs;
    char name[];
} repl__source_topic;

/* The questions to one of the source's brokers, about the groups that it coordinates. */
typedef struct repl__group_survey {
    struct repl__mirror *mirror;
    repl__link link;
    int32_t broker_id;
    repl__client *client;
    repl__call call;
    REPL__ARRAY_OF(repl__span) groups;
    size_t asked_from, asked_end;
} repl__group_survey;

typedef struct repl__survey {
    repl__timer timer;
    repl__link brokers;
    repl__call configs, acls;
    size_t calls_out;
    uint32_t postponements; /* Of the notes, in a row. */
    bool is_wanted;         /* Another is to follow this one at once. */
    repl__arena arena;
    /* What it has found. */
    bool has_acls, has_all_groups;
    repl__noted_acls found_acls;
    repl__noted_offset *offsets;
    size_t offset_count, offset_capacity;
    /* What the source refuses, as was last reported. */
    bool hides_acls, hides_groups, hid_groups_before;
    int64_t complete_ms; /* When the last one began that heard from every broker. */
    int64_t began_ms;
} repl__survey;

typedef struct repl__mirror {
    repl__lone lone;
    repl__metadata_client *source;
    repl__pattern *pattern; /* NULL if it copies only topics that are named. */
    repl__table topics_by_name;
    repl__link topics;
    uint64_t answer_serial;
    int64_t answered_ms; /* When the source last did, or the mirror started. */
    bool has_source;     /* The latest answer came from the cluster that it mirrors. */
    repl__survey survey;
    repl__timer stop_timer; /* Armed while a stop waits for a survey. */
} repl__mirror;

static inline repl_node *repl__mirror_node(const repl__mirror *self)
{
    return self->lone.member.base.node;
}

static inline repl__mirror *repl__mirror_of(repl__mode *base)
{
    return REPL__OWNER(base, repl__mirror, lone.member.base);
}

/* topics.c */
repl__source_topic *repl__source_topic_named(const repl__mirror *self, repl__span name);
int repl__source_topic_enter(repl__mirror *self, repl__span name, repl__source_topic **topic,
                             repl_error *err);
void repl__source_topics_release(repl__mirror *self);
/* Whether the latest answer had it, and the mirror holds that generation. */
bool repl__source_topic_is_live(const repl__mirror *self, const repl__source_topic *topic);
/* Whether the source now withholds its records or settings. */
bool repl__source_topic_is_refused(const repl__mirror *self, const repl__source_topic *topic);
int repl__mirror_copy_topics(repl__mirror *self, const repl__metadata_response *answer,
                             repl_error *err);
int repl__mirror_set_policy(repl__mirror *self, repl__source_topic *topic,
                            repl__source_policy policy, repl_error *err);
int repl__mirror_fetch_from(repl__partition *partition, int32_t leader_id, int32_t leader_epoch,
                            repl_error *err);
/* Whether it holds the mirror's own groups, and is no copy. */
bool repl__mirror_leads(const repl__topic *topic);
/* For repl__broker_hooks. */
void repl__mirror_placing(const repl__partition *partition, repl__assignment *assignment);
int repl__mirror_configuring(const repl__partition *partition, repl__overrides *settings,
                             repl_error *err);

/* survey.c */
void repl__survey_init(repl__mirror *self);
void repl__survey_release(repl__mirror *self);
/* Takes the source's brokers from the answer. */
int repl__survey_meet(repl__mirror *self, const repl__metadata_response *answer, repl_error *err);
void repl__survey_now(repl__mirror *self);

/* notes.c */
bool repl__mirror_takes_notes(const repl__mirror *self);
/* REPL_EAGAIN until the tier's own notes have been read. */
int repl__mirror_write_notes(repl__mirror *self, repl_error *err);

#endif
