file(GLOB sources CONFIGURE_DEPENDS *.c)
list(FILTER sources EXCLUDE REGEX "/host_rules.c$")
add_executable(stockade-gofer ${sources})
target_link_libraries(stockade-gofer PRIVATE base store)
# Every sandbox starts one, and the dynamic loader would take longer than all the rest.
target_link_options(stockade-gofer PRIVATE -static-pie)
add_host_filter(stockade-gofer gofer host_rules.c)
