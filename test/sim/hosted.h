/* The parts of the hosted topology. */
#ifndef TEST_SIM_HOSTED_H
#define TEST_SIM_HOSTED_H

#include "sim/sim.h"

/* controller.c: the model control plane, which writes a real metadata log. */
void controller_open(sim *s);
void controller_close(sim *s);
void controller_step(sim *s);
void controller_propose(sim *s, const node *leader, const repl_assignment *given);
void controller_elect(sim *s, int32_t partition, bool unclean);
bool controller_can_spare(const sim *s, const node *n);
void controller_on_restart(sim *s, const node *n, bool lost_data);
int64_t controller_end(void);
const uint8_t *controller_batch(int64_t offset, size_t *length);
const partition_state *controller_state_at(int64_t offset, int32_t partition);

/* learner.c: a node's metadata log, loader and snapshots. */
struct learner *learner_open(node *n);
void learner_step(node *n);
void learner_close(node *n, bool orderly);

#endif
