#include "cluster.h"

net *cluster;
site *sites[4];
static void (*prepare_site)(site *s);

static void open_site(site *s)
{
    if (prepare_site)
        prepare_site(s);
    site_open(s);
    site_listen(s, cluster);
}

void cluster_start(int host_jobs, void (*prepare)(site *s))
{
    cluster = net_new(1);
    prepare_site = prepare;
    for (int32_t id = 1; id <= 3; id++) {
        sites[id] = site_new(id, host_jobs);
        net_join(cluster, sites[id]->w);
        open_site(sites[id]);
    }
}

void cluster_stop(void)
{
    net_free(cluster);
    for (int32_t id = 1; id <= 3; id++)
        site_free(sites[id]);
}

void cluster_crash(int32_t id)
{
    net_abandon(cluster, sites[id]->w);
    site_crash(sites[id]);
    open_site(sites[id]);
}

void cluster_settle(void)
{
    net_advance(cluster, SETTLE_MS);
}

void cluster_elect(int32_t index, int32_t epoch, const char *ids)
{
    const char alone[] = {ids[0], '\0'};
    int32_t leader_id = ids[0] - '0';
    site_lead(sites[leader_id], index, epoch, ids, alone);
    for (const char *id = ids + 1; *id; id++)
        site_copy(sites[*id - '0'], index, REPL__ROLE_FOLLOWER, leader_id, epoch);
}

int64_t end_of(int32_t id, int32_t index)
{
    return site_offsets(sites[id], index)->end;
}

void expect_message(int32_t id, const char *text)
{
    ck_assert_msg(strstr(sites[id]->w->messages, text), "no \"%s\" in: %s", text,
                  sites[id]->w->messages);
}
