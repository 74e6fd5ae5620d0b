file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
list(FILTER sources EXCLUDE REGEX "/sentry/boot/")
add_library(sentry OBJECT ${sources})
target_link_libraries(sentry PUBLIC abi base store)

add_subdirectory(boot)
