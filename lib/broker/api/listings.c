/* ListGroups and ListTransactions. */
#include "protocol/listings.h"
#include "broker/api/handlers.h"

/* Clients list groups and transactions by asking every broker, and fail if one cannot answer. */
static int list_none(repl__request *request, repl_error *err)
{
    (void)request;
    (void)err;
    return 0;
}

const repl__handler repl__list_groups_handler = {
    .api = &repl__list_groups_api,
    .start = list_none,
};

const repl__handler repl__list_transactions_handler = {
    .api = &repl__list_transactions_api,
    .start = list_none,
};
