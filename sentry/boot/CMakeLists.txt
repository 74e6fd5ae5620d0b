file(GLOB sources CONFIGURE_DEPENDS *.c)
list(FILTER sources EXCLUDE REGEX "/host_rules\\.c$")
add_executable(stockade-sentry ${sources})
target_link_libraries(stockade-sentry PRIVATE sentry platform abi base pthread)
# The dynamic loader would be on the path of every start.
target_link_options(stockade-sentry PRIVATE -static-pie)
add_host_filter(stockade-sentry sentry host_rules.c TRAP)
