/* The setting super.users: the principals that no ACL limits. */
#ifndef REPL_SERVER_SUPER_USERS_H
#define REPL_SERVER_SUPER_USERS_H

#include "base/engine.h"
#include "base/text.h"

/* REPL_EINVAL for an entry that cannot be meant as it stands. It warns of a doubtful one. */
int repl__check_super_users(repl_engine *engine, repl_error *err);
bool repl__is_super_user(const repl_engine *engine, repl__span principal);

#endif
