#include "server/security.h"

#include <librepl/meta_image.h>

#include "server/server.h"
#include "server/super_users.h"

/* Refusals are reported at this pace, after a burst. */
#define REPORT_EVERY_MS 1000
#define REPORT_BURST_MS 20000

void repl__security_init(repl__security *self, repl_engine *engine)
{
    *self = (repl__security){.engine = engine,
                             .acls = repl__acl_index_new(),
                             .principal = repl__buffer_on(&engine->env.mem),
                             .report_due_ms = INT64_MIN};
    repl__quotas_init(&self->quotas, engine);
}

void repl__security_release(repl__security *self)
{
    repl__map_release(&self->acls, &self->engine->env.mem);
    self->acls = repl__acl_index_new();
    repl__quotas_release(&self->quotas);
    repl__buffer_release(&self->principal);
    repl_meta_image_release(self->image);
    self->image = NULL;
}

int repl__security_use_image(repl__security *self, const repl_meta_image *image, repl_error *err)
{
    if (self->enforces_acls &&
        repl__acl_index_update(&self->acls, &self->engine->env.mem, self->image, image)) {
        repl__security_release(self);
        return repl__fail_memory(err);
    }
    repl_meta_image *before = self->image;
    self->image = repl__share(image);
    self->predates_networks =
        repl_meta_image_feature(image, "metadata.version") < REPL__ACL_NETWORKS_SINCE_LEVEL;
    repl_meta_image_release(before);
    return 0;
}

/* It lasts until the next call. False if memory runs out. */
static bool identify(repl__security *self, const repl__request_context *context,
                     repl__acl_subject *subject)
{
    repl__buffer *text = &self->principal;
    repl__buffer_clear(text);
    repl__put(text, context->principal.kind.data, context->principal.kind.length);
    repl__put_i8(text, ':');
    repl__put(text, context->principal.name.data, context->principal.name.length);
    *subject = (repl__acl_subject){
        {(const char *)text->data, text->length}, context->address, self->predates_networks};
    return !text->failed;
}

bool repl__security_allows(repl__security *self, const repl__request_context *context,
                           const repl__action *action)
{
    repl__acl_subject subject;
    if (!identify(self, context, &subject))
        return false;
    if (repl__is_super_user(self->engine, subject.principal))
        return true;
    if (!self->image)
        return false;
    repl__acl_verdict verdict = repl__acl_judge(&self->acls, &subject, action);
    return verdict == REPL__ACL_ALLOWED ||
           (verdict == REPL__ACL_NONE_FOUND && repl__setting(self->engine, REPL__ALLOW_IF_NO_ACL));
}

bool repl__security_may_write_any_topic(repl__security *self, const repl__request_context *context)
{
    /* No ACL can name this topic, so only the rules for all topics apply to it. */
    repl__action on_all = {REPL__ACL_WRITE, REPL__RESOURCE_TOPIC, repl__span_of("")};
    repl__acl_subject subject;
    return repl__security_allows(self, context, &on_all) ||
           (identify(self, context, &subject) &&
            repl__acl_allows_any(&self->acls, &subject, REPL__ACL_WRITE, REPL__RESOURCE_TOPIC));
}

repl__quota repl__request_quota(const repl__request *request, const char *key)
{
    const repl__security *self = request->server->security;
    if (!self || !self->image || request->context->is_local ||
        !repl__map_count(&self->image->state.entries.sections[REPL__QUOTAS]))
        return (repl__quota){0};
    return repl__quota_find(&self->quotas, self->image, key, request->context->principal.name,
                            repl__request_client_id(request));
}

bool repl__security_may_report(repl__security *self)
{
    int64_t now_ms = repl__now_ms(self->engine);
    if (self->report_due_ms > now_ms)
        return false;
    self->report_due_ms =
        REPL__MAX(self->report_due_ms, now_ms - REPORT_BURST_MS) + REPORT_EVERY_MS;
    return true;
}
