/* The parsers of config.json's sections, and the names that they know. */
#pragma once

#include "abi/capability.h"
#include "cli/oci/config.h"
#include "cli/oci/field.h"

#define ID_MAX (UINT32_MAX - 1)

extern const char *const capability_names[LINUX_CAP_LAST_CAP + 1];
extern const char *const namespace_names[OCI_NS_KINDS];
extern const char *const hook_names[OCI_HOOK_STAGES];
struct strings mount_option_names(void);

void parse_process(const struct field *field, struct oci_process *process);
void parse_mounts(const struct field *mounts, const char *bundle, struct oci_config *config);
void parse_resources(const struct field *field, struct oci_resources *resources);
struct oci_pairs parse_pairs(const struct field *object, const char *key);
void pairs_add(struct oci_pairs *pairs, const char *key, const char *value);
