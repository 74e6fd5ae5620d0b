/* Stands in for libFuzzer in other builds: runs a target on each file of the directories named. */
#include <errno.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/fuzz/fuzz.h"

#define OPEN_DIRECTORIES_MAX 8

static unsigned replayed;

static int replay(const char *path, const struct stat *status, int type)
{
    if (type != FTW_F)
        return 0;
    size_t size = (size_t)status->st_size;
    FILE *file = fopen(path, "rbe");
    if (!file)
        return -1;
    uint8_t *bytes = malloc(size ? size : 1);
    int result = bytes && fread(bytes, 1, size, file) == size ? 0 : -1;
    (void)fclose(file);
    if (result == 0) {
        (void)fprintf(stderr, "%s\n", path);
        LLVMFuzzerTestOneInput(bytes, size);
        replayed++;
    }
    free(bytes);
    return result;
}

int main(int argc, char **argv)
{
    if (LLVMFuzzerInitialize)
        LLVMFuzzerInitialize(&argc, &argv);
    for (int i = 1; i < argc; i++) {
        if (argv[i][0] != '-' && ftw(argv[i], replay, OPEN_DIRECTORIES_MAX) != 0) {
            (void)fprintf(stderr, "cannot read %s: %s\n", argv[i], strerror(errno));
            return EXIT_FAILURE;
        }
    }
    printf("replayed %u inputs\n", replayed);
    return replayed ? EXIT_SUCCESS : EXIT_FAILURE;
}
