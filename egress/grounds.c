/* Judges a connection again. */
#include "egress/grounds.h"

#include "egress/publish.h"

bool grounds_hold(const struct grounds *grounds, const struct rules *rules)
{
    switch (grounds->kind) {
    case GROUNDS_LASTING:
        return true;
    case GROUNDS_ADDRESS:
        return rules_check_address(rules, &grounds->address, grounds->port) == VERDICT_ALLOWED;
    case GROUNDS_NAME:
    case GROUNDS_NAME_ALONE:
        return rules_check_name(rules, grounds->name, grounds->port) == VERDICT_ALLOWED &&
               (grounds->kind == GROUNDS_NAME_ALONE ||
                rules_check_resolved(rules, &grounds->address, grounds->port) == VERDICT_ALLOWED);
    case GROUNDS_PUBLISHED:
        return publish_holds(grounds);
    }
    return false;
}
