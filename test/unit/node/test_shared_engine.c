/* Two nodes on one engine keep their own settings, and leave the engine's alone. */
#include "rig.h"

static int32_t directory_id(const site *s, const char *dir)
{
    repl_identity identity = {.size = sizeof identity};
    OK(repl_identity_read(s->w->engine, dir, &identity, ERR));
    return identity.node_id;
}

static repl_node *open_beside(site *s, uint32_t mode)
{
    repl_node_options options = s->options;
    options.mode = mode;
    options.source = s->address;
    options.port = 1;
    repl_node *node = NULL;
    OK(repl_node_open(s->w->engine, "/second", &options, &node, ERR));
    rig_converge(s->rig);
    return node;
}

TEST(a_second_node_does_not_inherit_the_id_of_the_first)
{
    rig *r = rig_new();
    site *s = site_leading(r, 5);
    site_stop(s);
    s->id[0] = '\0';
    site_set(s, "node.id", NULL);
    OK(site_start(s, REPL_NODE_STANDALONE, NULL));
    repl_node *second = open_beside(s, REPL_NODE_STANDALONE);
    ck_assert_int_eq(site_partition(s, "t").leader, 5);
    ck_assert_int_eq(directory_id(s, "/second"), 0);
    ck_assert(!repl__setting_was_set(s->w->engine, REPL__NODE_ID));
    OK(repl_node_close(second, ERR));
    rig_free(r);
}

TEST_LOOP(a_leader_and_its_follower_can_share_an_engine, 2)
{
    rig *r = rig_new();
    site *s = site_leading(r, 5);
    site_set(s, "node.id", _i ? "6" : NULL);
    repl_node *follower = open_beside(s, REPL_NODE_FOLLOW);
    guest *g = guest_new(s);
    ck_assert_int_eq(guest_produce(g, "t", 3), 0);
    repl__i32_array isr = guest_metadata(g, "t").topics.items->partitions.items->isr;
    ck_assert_uint_eq(isr.count, 2);
    ck_assert_int_eq(isr.items[0], 5);
    ck_assert_int_eq(isr.items[1], directory_id(s, "/second"));
    repl_node_partition copy = {.size = sizeof copy};
    OK(repl_node_partition_at(follower, 0, &copy, ERR));
    ck_assert_int_eq(copy.end_offset, 3);
    OK(repl_node_close(follower, ERR));
    rig_free(r);
}
