#include "protocol/acls.h"

static const repl__field acl_binding_fields[] = {
    REPL__FIELD(repl__acl_binding, resource_type, 0),
    REPL__FIELD(repl__acl_binding, resource_name, 0),
    REPL__FIELD(repl__acl_binding, pattern_type, 0),
    REPL__FIELD(repl__acl_binding, principal, 0),
    REPL__FIELD(repl__acl_binding, host, 0),
    REPL__FIELD(repl__acl_binding, operation, 0),
    REPL__FIELD(repl__acl_binding, permission, 0),
};
static const repl__layout acl_binding_layout = REPL__LAYOUT(repl__acl_binding, acl_binding_fields);

static const repl__field acl_filter_fields[] = {
    REPL__FIELD(repl__acl_filter, resource_type, 0),
    REPL__FIELD(repl__acl_filter, resource_name, 0, .nullable = true),
    REPL__FIELD(repl__acl_filter, pattern_type, 0),
    REPL__FIELD(repl__acl_filter, principal, 0, .nullable = true),
    REPL__FIELD(repl__acl_filter, host, 0, .nullable = true),
    REPL__FIELD(repl__acl_filter, operation, 0),
    REPL__FIELD(repl__acl_filter, permission, 0),
};
static const repl__layout acl_filter_layout = REPL__LAYOUT(repl__acl_filter, acl_filter_fields);

static const repl__field described_acl_fields[] = {
    REPL__FIELD(repl__described_acl, principal, 0),
    REPL__FIELD(repl__described_acl, host, 0),
    REPL__FIELD(repl__described_acl, operation, 0),
    REPL__FIELD(repl__described_acl, permission, 0),
};
static const repl__layout described_acl_layout =
    REPL__LAYOUT(repl__described_acl, described_acl_fields);

static const repl__field acl_resource_fields[] = {
    REPL__FIELD(repl__acl_resource, resource_type, 0),
    REPL__FIELD(repl__acl_resource, resource_name, 0),
    REPL__FIELD(repl__acl_resource, pattern_type, 0),
    REPL__STRUCTS(repl__acl_resource, acls, &described_acl_layout, 0),
};
static const repl__layout acl_resource_layout =
    REPL__LAYOUT(repl__acl_resource, acl_resource_fields);

static const repl__field describe_acls_response_fields[] = {
    REPL__FIELD(repl__describe_acls_response, throttle_ms, 0),
    REPL__FIELD(repl__describe_acls_response, error, 0),
    REPL__FIELD(repl__describe_acls_response, message, 0, .nullable = true),
    REPL__STRUCTS(repl__describe_acls_response, resources, &acl_resource_layout, 0),
};
static const repl__layout describe_acls_response_layout =
    REPL__LAYOUT(repl__describe_acls_response, describe_acls_response_fields);

static const repl__field create_acls_request_fields[] = {
    REPL__STRUCTS(repl__create_acls_request, acls, &acl_binding_layout, 0),
};
static const repl__layout create_acls_request_layout =
    REPL__LAYOUT(repl__create_acls_request, create_acls_request_fields);

static const repl__field created_acl_fields[] = {
    REPL__FIELD(repl__created_acl, error, 0),
    REPL__FIELD(repl__created_acl, message, 0, .nullable = true),
};
static const repl__layout created_acl_layout = REPL__LAYOUT(repl__created_acl, created_acl_fields);

static const repl__field create_acls_response_fields[] = {
    REPL__FIELD(repl__create_acls_response, throttle_ms, 0),
    REPL__STRUCTS(repl__create_acls_response, results, &created_acl_layout, 0),
};
static const repl__layout create_acls_response_layout =
    REPL__LAYOUT(repl__create_acls_response, create_acls_response_fields);

static const repl__field delete_acls_request_fields[] = {
    REPL__STRUCTS(repl__delete_acls_request, filters, &acl_filter_layout, 0),
};
static const repl__layout delete_acls_request_layout =
    REPL__LAYOUT(repl__delete_acls_request, delete_acls_request_fields);

static const repl__field deleted_acl_fields[] = {
    REPL__FIELD(repl__deleted_acl, error, 0),
    REPL__FIELD(repl__deleted_acl, message, 0, .nullable = true),
    REPL__FIELD(repl__deleted_acl, resource_type, 0),
    REPL__FIELD(repl__deleted_acl, resource_name, 0),
    REPL__FIELD(repl__deleted_acl, pattern_type, 0),
    REPL__FIELD(repl__deleted_acl, principal, 0),
    REPL__FIELD(repl__deleted_acl, host, 0),
    REPL__FIELD(repl__deleted_acl, operation, 0),
    REPL__FIELD(repl__deleted_acl, permission, 0),
};
static const repl__layout deleted_acl_layout = REPL__LAYOUT(repl__deleted_acl, deleted_acl_fields);

static const repl__field acl_deletion_fields[] = {
    REPL__FIELD(repl__acl_deletion, error, 0),
    REPL__FIELD(repl__acl_deletion, message, 0, .nullable = true),
    REPL__STRUCTS(repl__acl_deletion, acls, &deleted_acl_layout, 0),
};
static const repl__layout acl_deletion_layout =
    REPL__LAYOUT(repl__acl_deletion, acl_deletion_fields);

static const repl__field delete_acls_response_fields[] = {
    REPL__FIELD(repl__delete_acls_response, throttle_ms, 0),
    REPL__STRUCTS(repl__delete_acls_response, results, &acl_deletion_layout, 0),
};
static const repl__layout delete_acls_response_layout =
    REPL__LAYOUT(repl__delete_acls_response, delete_acls_response_fields);

const repl__api repl__describe_acls_api = {
    .name = "DescribeAcls",
    .key = 29,
    .min_version = 1,
    .max_version = 3,
    .flexible_since = 2,
    .request = &acl_filter_layout,
    .response = &describe_acls_response_layout,
};

const repl__api repl__create_acls_api = {
    .name = "CreateAcls",
    .key = 30,
    .min_version = 1,
    .max_version = 3,
    .flexible_since = 2,
    .request = &create_acls_request_layout,
    .response = &create_acls_response_layout,
};

const repl__api repl__delete_acls_api = {
    .name = "DeleteAcls",
    .key = 31,
    .min_version = 1,
    .max_version = 3,
    .flexible_since = 2,
    .request = &delete_acls_request_layout,
    .response = &delete_acls_response_layout,
};
