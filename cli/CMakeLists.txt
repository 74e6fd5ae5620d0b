file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
list(FILTER sources EXCLUDE REGEX "/main\\.c$")
add_library(cli STATIC ${sources})
target_link_libraries(cli PUBLIC abi base)

# Static, because loading libraries would be a tenth of a sandbox's start.
add_executable(stockade EXCLUDE_FROM_ALL main.c)
target_link_libraries(stockade PRIVATE cli guest_rules sentry_rules gofer_rules json-c)
target_link_options(stockade PRIVATE -static-pie)
install(TARGETS stockade DESTINATION bin OPTIONAL)
