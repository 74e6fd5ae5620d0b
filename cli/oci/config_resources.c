/* Parses "linux.resources", which is also the file that `update` takes. What needs no conversion
 * between the two versions of cgroups becomes lines for their files at once. */
#include <inttypes.h>
#include <string.h>

#include "cli/oci/sections.h"

#define SWAPPINESS_MAX 200
#define IO_WEIGHT_MAX 1000

static int64_t parse_limit(const struct field *object, const char *key)
{
    return field_integer(object, key, -1, INT64_MAX);
}

static int64_t parse_amount(const struct field *object, const char *key)
{
    return field_integer(object, key, 0, INT64_MAX);
}

static void add_number(struct oci_pairs *files, const char *file, int64_t value)
{
    if (value)
        pairs_add(files, file, text_format("%" PRId64, value));
}

static void parse_memory(const struct field *memory, struct oci_resources *resources)
{
    resources->common.memory_bytes = parse_limit(memory, "limit");
    resources->common.memory_reservation_bytes = parse_limit(memory, "reservation");
    resources->common.memory_and_swap_bytes = parse_limit(memory, "swap");
    if (resources->common.memory_and_swap_bytes > 0 &&
        resources->common.memory_and_swap_bytes < resources->common.memory_bytes)
        field_fail(memory, "\"swap\" counts memory too, so it must be at least \"limit\"");

    /* Engines write "not set" as the largest number. */
    uint64_t swappiness = field_unsigned(memory, "swappiness", UINT64_MAX);
    if (field_has(memory, "swappiness") && swappiness != UINT64_MAX)
        pairs_add(&resources->v1_files, "memory.swappiness",
                  text_format("%" PRIu64, field_unsigned(memory, "swappiness", SWAPPINESS_MAX)));
    add_number(&resources->v1_files, "memory.oom_control", field_flag(memory, "disableOOMKiller"));
    add_number(&resources->v1_files, "memory.kmem.tcp.limit_in_bytes",
               parse_limit(memory, "kernelTCP"));
    if (parse_limit(memory, "kernel") > 0)
        field_refuse(memory, "kernel", "Linux has dropped it; \"limit\" counts kernel memory too");
}

static void parse_cpu(const struct field *cpu, struct oci_resources *resources)
{
    resources->common.cpu_shares = parse_amount(cpu, "shares");
    resources->common.cpu_quota_us = parse_limit(cpu, "quota");
    resources->common.cpu_period_us = parse_amount(cpu, "period");
    add_number(&resources->v1_files, "cpu.cfs_burst_us", parse_amount(cpu, "burst"));
    add_number(&resources->v2_files, "cpu.max.burst", parse_amount(cpu, "burst"));
    resources->common.cpuset_cpus = field_optional_text(cpu, "cpus");
    resources->common.cpuset_mems = field_optional_text(cpu, "mems");
    add_number(&resources->v1_files, "cpu.idle", field_integer(cpu, "idle", 0, 1));
    add_number(&resources->v2_files, "cpu.idle", field_integer(cpu, "idle", 0, 1));
    field_refuse(cpu, "realtimeRuntime", "a guest gets no real-time scheduling from the host");
    field_refuse(cpu, "realtimePeriod", "a guest gets no real-time scheduling from the host");
}

static void parse_block_io(const struct field *io, struct oci_resources *resources)
{
    static const struct {
        const char *list, *value, *v1_file, *v2_file, *v2_key;
    } kinds[] = {
        {"weightDevice", "weight", "blkio.bfq.weight_device", "io.bfq.weight", ""},
        {"throttleReadBpsDevice", "rate", "blkio.throttle.read_bps_device", "io.max", "rbps="},
        {"throttleWriteBpsDevice", "rate", "blkio.throttle.write_bps_device", "io.max", "wbps="},
        {"throttleReadIOPSDevice", "rate", "blkio.throttle.read_iops_device", "io.max", "riops="},
        {"throttleWriteIOPSDevice", "rate", "blkio.throttle.write_iops_device", "io.max", "wiops="},
    };
    resources->common.blkio_weight = field_integer(io, "weight", 0, IO_WEIGHT_MAX);
    field_refuse(io, "leafWeight", "Linux has dropped it");
    for (size_t kind = 0; kind < ARRAY_SIZE(kinds); kind++) {
        struct field list = field_get(io, kinds[kind].list);
        for (size_t i = 0; i < field_count(&list); i++) {
            struct field item = field_item(&list, i);
            field_refuse(&item, "leafWeight", "Linux has dropped it");
            const char *device = text_format("%" PRId64 ":%" PRId64, parse_amount(&item, "major"),
                                             parse_amount(&item, "minor"));
            const char *value = text_format("%" PRId64, parse_amount(&item, kinds[kind].value));
            pairs_add(&resources->v1_files, kinds[kind].v1_file,
                      text_format("%s %s", device, value));
            pairs_add(&resources->v2_files, kinds[kind].v2_file,
                      text_format("%s %s%s", device, kinds[kind].v2_key,
                                  strcmp(value, "0") == 0 ? "max" : value));
        }
    }
}

/* Not the files that move or kill processes, and nothing outside the cgroup. */
static void parse_unified(const struct field *field, struct oci_resources *resources)
{
    struct field unified = field_get(field, "unified");
    struct oci_pairs files = parse_pairs(&unified, NULL);
    for (size_t i = 0; i < files.count; i++) {
        const char *name = files.items[i].key;
        if (strchr(name, '/') || name[0] == '.' || !strchr(name, '.') ||
            text_after(name, "cgroup."))
            field_fail(&unified, "\"%s\" is not a controller's file", name);
        pairs_add(&resources->v2_files, name, files.items[i].value);
        resources->needs_v2 = true;
    }
}

/* "devices", "hugepageLimits" and "rdma" limit what a guest cannot reach at all. */
void parse_resources(const struct field *field, struct oci_resources *resources)
{
    struct field memory = field_get(field, "memory");
    parse_memory(&memory, resources);
    struct field cpu = field_get(field, "cpu");
    parse_cpu(&cpu, resources);
    struct field io = field_get(field, "blockIO");
    parse_block_io(&io, resources);
    struct field pids = field_get(field, "pids");
    resources->common.pids = MAX(field_integer(&pids, "limit", INT64_MIN, INT64_MAX), -1);
    struct field network = field_get(field, "network");
    field_refuse(&network, "classID", "match the container's cgroup or interface instead");
    field_refuse(&network, "priorities", "match the container's cgroup or interface instead");
    parse_unified(field, resources);
}

const char *oci_resources_parse(const char *text, size_t length, struct oci_resources *resources)
{
    const char *fault = NULL;
    struct field top = field_parse(text, length, &fault);
    parse_resources(&top, resources);
    return fault;
}
