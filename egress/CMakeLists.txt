file(GLOB sources CONFIGURE_DEPENDS *.c)
list(FILTER sources EXCLUDE REGEX "/(host_rules|main).c$")
add_library(egress STATIC ${sources})
target_link_libraries(egress PUBLIC base ssl crypto cares http_parser)
add_host_filter(egress egress host_rules.c)

# Linked dynamically, so that the system's fixes to its libraries reach it.
add_executable(stockade-egress main.c)
target_link_libraries(stockade-egress PRIVATE egress)
