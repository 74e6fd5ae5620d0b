/* Stands in for a part of Stockade that never gets ready. */
#include <unistd.h>

int main(void)
{
    return pause();
}
