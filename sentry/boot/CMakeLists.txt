add_executable(stockade-sentry command.c control.c crash.c ladder.c main.c)
target_link_libraries(stockade-sentry PRIVATE sentry platform abi base unwind pthread)
add_host_filter(stockade-sentry sentry host_rules.c TRAP)
