/* Journals as a sentry that has been taken over could write them. */
#include <sys/stat.h>

#include "store/journal.h"
#include "tests/fuzz/cli/stored.h"

#define RECORDS_MAX 64
#define IDS 16
#define ROOT_ID 1          /* of the first origin, and of the first node */
#define FIRST_RAW_TEXT 224 /* From here on, a text's first byte gives its length. */

enum {
    STEP_END_BATCH = JOURNAL_LAYER + 1,
    STEP_RAW_RECORD,
    STEP_DAMAGE,
    STEP_COUNT,
};

static void put_text(struct input *input, struct buffer *out)
{
    static const char *const words[] = {"a",
                                        "b",
                                        "d",
                                        "link",
                                        ".git",
                                        "HEAD",
                                        "config",
                                        "hooks",
                                        "refs",
                                        "heads",
                                        "main",
                                        "packed-refs",
                                        "objects",
                                        ".GIT",
                                        ".envrc",
                                        "x.key",
                                        "../outside",
                                        "..",
                                        "one\ntwo\n",
                                        "\033[2J",
                                        "ref: refs/heads/b\n",
                                        "1111111111111111111111111111111111111111\n",
                                        "2222222222222222222222222222222222222222 refs/tags/a\n",
                                        ".stockade-apply"};
    size_t choice = input_take(input, 1);
    char raw[UINT8_MAX];
    if (choice < FIRST_RAW_TEXT)
        buffer_puts(out, words[choice % ARRAY_SIZE(words)]);
    else
        buffer_append(out, raw, input_fill(input, raw, choice - FIRST_RAW_TEXT));
}

static uint32_t pick_mode(struct input *input)
{
    static const uint32_t modes[] = {
        S_IFDIR | 0755,  S_IFREG | 0644, S_IFLNK | 0777, S_IFREG | 06777,
        S_IFDIR | 02000, S_IFIFO | 0644, S_IFCHR | 0666, 0};
    return INPUT_PICK(input, modes);
}

static void put_record(struct input *input, uint16_t kind, struct buffer *batch)
{
    AUTO(buffer) struct buffer bytes = {0};
    size_t ids = input_take(input, 1);
    struct journal_record record = {.kind = kind, .id = ids % IDS, .other = ids / IDS};
    record.flags = (uint16_t)input_take(input, 1);
    if (kind == STEP_RAW_RECORD) {
        struct input part = input_part(input);
        record.kind = record.flags;
        buffer_append(&bytes, part.bytes, part.left);
    } else if (kind == JOURNAL_NODE) {
        struct layer_attr attr = {.mode = pick_mode(input), .flags = record.flags};
        buffer_append(&bytes, &attr, sizeof(attr));
    } else if (kind == JOURNAL_XATTRS) {
        layer_append_xattr(&bytes, &(struct layer_xattr){"user.a", "value", record.flags % 4});
    } else {
        if (kind == JOURNAL_ORIGIN) {
            struct layer_stamp stamp = {.ino = record.flags, .mode = pick_mode(input)};
            buffer_append(&bytes, &stamp, sizeof(stamp));
        }
        put_text(input, &bytes);
    }
    record.length = (uint32_t)bytes.length;
    journal_put(batch, record, bytes.data);
}

static void end_batch(struct buffer *batch, struct buffer *journal)
{
    int64_t offset = (int64_t)journal->length;
    if (batch->length && journal_close_batch(batch, offset, offset, 0) == 0)
        buffer_append(journal, batch->data, batch->length);
    buffer_cleanup(batch);
}

void journal_compose(struct input *input, const char *project, struct buffer *journal)
{
    struct buffer batch = {0};
    struct layer_stamp stamp = {.mode = S_IFDIR | 0755};
    struct layer_attr attr = {.mode = stamp.mode};
    journal_put(&batch, (struct journal_record){JOURNAL_ORIGIN, 0, sizeof(stamp), ROOT_ID, 0},
                &stamp);
    journal_put(&batch, (struct journal_record){JOURNAL_NODE, 0, sizeof(attr), ROOT_ID, ROOT_ID},
                &attr);
    journal_put(&batch,
                (struct journal_record){JOURNAL_LAYER, 0, (uint32_t)strlen(project), ROOT_ID, 0},
                project);
    for (int i = 0; i < RECORDS_MAX && input->left; i++) {
        uint16_t step = (uint16_t)(input_take(input, 1) % STEP_COUNT);
        if (step == STEP_END_BATCH || step == STEP_DAMAGE)
            end_batch(&batch, journal);
        else if (step)
            put_record(input, step, &batch);
        if (step == STEP_DAMAGE) {
            char *byte = &journal->data[input_take(input, 2) % journal->length];
            input_fill(input, byte, 1);
        }
    }
    end_batch(&batch, journal);
}
