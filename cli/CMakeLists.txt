file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
list(FILTER sources EXCLUDE REGEX "/main\\.c$")
add_library(cli STATIC ${sources} ../egress/address.c ../egress/listen.c ../egress/rules.c ../gofer/rules.c)
target_link_libraries(cli PUBLIC abi base store json-c seccomp)

# Static, because loading libraries would be a tenth of a sandbox's start.
add_executable(stockade main.c)
target_link_libraries(stockade PRIVATE cli guest_rules sentry_rules gofer_rules egress_rules)
target_link_options(stockade PRIVATE -static-pie)
add_dependencies(stockade stockade-sentry stockade-gofer stockade-egress stockade-stub)

add_executable(stockade-review review/main.c)
target_link_libraries(stockade-review PRIVATE cli git2 crypto z)
add_dependencies(stockade stockade-review)
install(TARGETS stockade-review DESTINATION libexec/stockade)

add_executable(stockade-oci oci/main.c)
target_link_libraries(stockade-oci PRIVATE cli)
target_link_options(stockade-oci PRIVATE -static-pie)
add_dependencies(stockade-oci stockade-sentry stockade-gofer stockade-egress stockade-stub)

install(TARGETS stockade stockade-oci DESTINATION bin)
install(TARGETS stockade-sentry stockade-gofer stockade-egress stockade-stub
        DESTINATION libexec/stockade)
