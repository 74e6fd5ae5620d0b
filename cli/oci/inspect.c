/* The commands that only look: state, list, ps and events. */
#include <json-c/json.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>

#include "base/host.h"
#include "cli/limits/kernel_files.h"
#include "cli/oci/arguments.h"
#include "cli/oci/cgroup.h"
#include "cli/oci/files.h"
#include "cli/oci/record.h"
#include "cli/oci/runtime.h"
#include "cli/units.h"

#define LIST_ROW "%-20s %-8s %-8s %-40s %s\n"
/* Cgroup v1 tells of a shortage before it kills. */
#define OOM_RECHECK_NS (100 * NS_PER_MS)

int oci_state(const char *const *words)
{
    struct record record = record_open(arguments_take(words, NO_FLAGS, 1, 1)[0]);
    puts(json_pretty(record_state(&record, record_status(&record))));
    return 0;
}

static const char *printable(const char *text)
{
    struct buffer escaped = {0};
    buffer_append_escaped(&escaped, text, strlen(text));
    return text_of(&escaped);
}

int oci_list(const char *const *words)
{
    const char *format = NULL;
    bool is_quiet = false;
    arguments_take(
        words, FLAGS({"format", 'f', .value = &format}, {"quiet", 'q', .is_on = &is_quiet}), 0, 0);
    struct json_object *states =
        arguments_want_json(format) && !is_quiet ? json_object_new_array() : NULL;
    if (!states && !is_quiet)
        printf(LIST_ROW, "ID", "PID", "STATUS", "BUNDLE", "CREATED");
    struct strings ids = record_ids();
    for (size_t i = 0; i < ids.count; i++) {
        struct record record;
        if (!record_find(ids.items[i], &record))
            continue;
        enum status status = record_status(&record);
        if (states)
            json_object_array_add(states, record_state(&record, status));
        else if (is_quiet)
            puts(record.id);
        else
            printf(LIST_ROW, record.id,
                   text_format("%d", status == STATUS_STOPPED ? 0 : record.pid),
                   status_name(status), printable(record.bundle), record.created);
        host_close(record.directory);
    }
    if (states)
        puts(json_line(states));
    return 0;
}

int oci_ps(const char *const *words)
{
    const char *format = NULL;
    struct record record =
        record_open(arguments_take(words, FLAGS({"format", 'f', .value = &format}), 1, 1)[0]);
    struct strings pids = oci_cgroup_members(&record.cgroup);
    if (!pids.count && record_status(&record) != STATUS_STOPPED)
        strings_add(&pids, text_format("%d", record.pid));
    if (arguments_want_json(format)) {
        for (size_t i = 0; i < pids.count; i++)
            printf("%c%s", i ? ',' : '[', pids.items[i]);
        puts(pids.count ? "]" : "[]");
        return 0;
    }
    printf("%8s CMD\n", "PID");
    for (size_t i = 0; i < pids.count; i++) {
        struct kernel_text name;
        kernel_file_read(path_absolute("/proc", pids.items[i]), "comm", &name);
        name.bytes[strcspn(name.bytes, "\n")] = '\0';
        printf("%8s %s\n", pids.items[i], printable(name.bytes));
    }
    return 0;
}

static uint64_t read_limit(const struct cgroup_place *place, const char *v1_file,
                           const char *v2_file)
{
    return place->directory
               ? kernel_file_value(place->directory, place->is_v2 ? v2_file : v1_file, "")
               : 0;
}

static struct json_object *describe_use(const struct cgroup *group)
{
    struct cgroup_statistics use = cgroup_statistics(group);
    struct json_object *data = json_new_object();
    struct json_object *cpu = json_put_object(data, "cpu");
    json_put_number(json_put_object(cpu, "usage"), "total", use.cpu_ns);

    struct json_object *memory = json_put_object(data, "memory");
    json_put_number(memory, "cache", use.file_cache_bytes);
    struct json_object *usage = json_put_object(memory, "usage");
    uint64_t limit =
        read_limit(&group->places[CGROUP_MEMORY], "memory.limit_in_bytes", "memory.max");
    json_put_number(usage, "limit", limit ? limit : UINT64_MAX);
    json_put_number(usage, "usage", use.memory_bytes);
    json_put_number(usage, "max", use.peak_memory_bytes);

    struct json_object *pids = json_put_object(data, "pids");
    json_put_number(pids, "current", use.pids);
    json_put_number(pids, "limit", read_limit(&group->places[CGROUP_PIDS], "pids.max", "pids.max"));
    return data;
}

static void print_event(const struct record *record, const char *type, struct json_object *data)
{
    struct json_object *event = json_new_object();
    json_put_text(event, "type", type);
    json_put_text(event, "id", record->id);
    if (data)
        json_put(event, "data", data);
    if (puts(json_line(event)) < 0 || fflush(stdout) != 0)
        FAIL("cannot write the output: %s", error_text(errno));
    json_object_put(event);
}

static void follow(struct record *record, int pidfd, uint64_t interval_ns)
{
    struct pollfd sources[] = {{.fd = pidfd, .events = POLLIN},
                               {.fd = cgroup_watch_memory(&record->cgroup), .events = POLLIN}};
    uint64_t kills = cgroup_statistics(&record->cgroup).oom_kills;
    int64_t due_ns = host_monotonic_ns() + (int64_t)interval_ns;
    while (!sources[0].revents) {
        int64_t wait_ns = MAX(due_ns - host_monotonic_ns(), 0);
        wait_ns = sources[1].revents ? MIN(wait_ns, OOM_RECHECK_NS) : wait_ns;
        ppoll(sources, ARRAY_SIZE(sources),
              &(struct timespec){wait_ns / NS_PER_SEC, wait_ns % NS_PER_SEC}, NULL);
        if (sources[1].revents)
            cgroup_ran_out(&record->cgroup, sources[1].fd);
        for (uint64_t now = cgroup_statistics(&record->cgroup).oom_kills; kills < now; kills++)
            print_event(record, "oom", NULL);
        if (host_monotonic_ns() >= due_ns && !sources[0].revents) {
            print_event(record, "stats", describe_use(&record->cgroup));
            due_ns = host_monotonic_ns() + (int64_t)interval_ns;
        }
    }
}

int oci_events(const char *const *words)
{
    const char *interval = "5s";
    bool is_once = false;
    struct record record = record_open(arguments_take(
        words, FLAGS({"interval", .value = &interval}, {"stats", .is_on = &is_once}), 1, 1)[0]);
    uint64_t interval_ns = 0;
    if (!parse_duration(interval, &interval_ns))
        FAIL("--interval takes a duration such as 5s, not \"%s\"", interval);
    AUTO(fd) int pidfd = record_open_process(&record);
    if (pidfd < 0)
        FAIL("container with id %s is not running", record.id);
    if (!cgroup_has(&record.cgroup, CGROUP_MEMORY))
        FAIL("container %s has no cgroup to take statistics from", record.id);
    if (is_once)
        print_event(&record, "stats", describe_use(&record.cgroup));
    else
        follow(&record, pidfd, interval_ns);
    return 0;
}
