/* Writes the stored files when the supervisor asks, and at the end. */
#include "sentry/boot/boot.h"
#include "sentry/fs/overlay/stored/volumes.h"

/* Only the newest question is still awaited. */
static struct control_message asked;
static bool is_answering;

static void answer(uint64_t question, int err)
{
    control_tell(
        &(struct control_message){.kind = CONTROL_STORED, .value = -err, .words = {question}});
}

static void answer_all(UNUSED void *owner)
{
    for (uint64_t question = 0; question != asked.words[0];) {
        question = asked.words[0];
        answer(question, volumes_flush(asked.value));
    }
    is_answering = false;
}

void store_obey(const struct control_message *message)
{
    asked = *message;
    is_answering = is_answering || fiber_new(answer_all, NULL);
    if (!is_answering)
        answer(asked.words[0], -ENOMEM);
}

void store_finish(void)
{
    int err = volumes_finish();
    if (err < 0)
        answer(0, err);
}
