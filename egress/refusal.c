/* Words the policy's refusals. */
#include "egress/refusal.h"

#include <stdio.h>

#include "egress/audit.h"
#include "egress/report.h"

#define TARGET_BYTES (NAME_BYTES + sizeof(":65535"))

/* As a rule would name it. */
static void format_address(const struct ip_address *address, uint16_t port, char *out)
{
    char text[ADDRESS_TEXT_BYTES];
    address_format(address, text);
    if (address_is_ipv4(address))
        snprintf(out, TARGET_BYTES, "%s:%u", text, port);
    else
        snprintf(out, TARGET_BYTES, "[%s]:%u", text, port);
}

void refusal_report(enum verdict verdict, const char *name, const struct ip_address *address,
                    uint16_t port)
{
    static const char *const verdicts[] = {[VERDICT_UNLISTED] = "unlisted",
                                           [VERDICT_DENIED] = "denied",
                                           [VERDICT_NOT_PUBLIC] = "not-public",
                                           [VERDICT_NAME_SERVER] = "name-server"};
    audit_refusal(verdicts[verdict], name, address, port);
    char by_name[TARGET_BYTES] = "";
    char by_address[TARGET_BYTES] = "";
    if (name && port)
        snprintf(by_name, sizeof(by_name), "%s:%u", name, port);
    else if (name)
        snprintf(by_name, sizeof(by_name), "%s", name);
    if (address)
        format_address(address, port, by_address);
    const char *target = name ? by_name : by_address;
    const char *rule = address ? by_address : by_name;

    if (verdict == VERDICT_DENIED)
        report_notice("refused %s: a --deny rule covers %s", target, name && address ? rule : "it");
    else if (verdict == VERDICT_NOT_PUBLIC && address)
        report_notice("refused %s: its address is %s; to allow it, add --allow %s", target,
                      address_class_text(address_classify(address)), rule);
    else if (verdict == VERDICT_NAME_SERVER)
        report_notice("refused %s: a name server could pass on any name; to allow it, add "
                      "--allow %s",
                      target, rule);
    else
        report_notice("refused %s; to allow it, add --allow %s", target, rule);
}
