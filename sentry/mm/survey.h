/* Counts the resident pages of many regions in a row. Each question to the host is a trip to a
 * stub, so one answer serves all the adjacent regions that it covers. */
#pragma once

#include "sentry/mm/mm.h"

struct mm_survey {
    uint64_t limit;      /* no question reaches beyond this */
    uint64_t start, end; /* what `vector` covers */
    uint8_t *vector;
};

/* As mm_resident, for a range below the survey's limit. */
uint64_t mm_survey_count(struct mm_survey *survey, struct mm *mm, uint64_t start, uint64_t end,
                         uint64_t *in_files);
void mm_survey_cleanup(struct mm_survey *survey);
