# What is installed besides the programs, and the packages: `cpack` in the build directory.
file(GLOB sources CONFIGURE_DEPENDS *.c)
add_executable(make-manuals ${sources})
target_link_libraries(make-manuals PRIVATE cli)
set_target_properties(make-manuals PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

set(share ${CMAKE_BINARY_DIR}/share)
add_custom_command(
    OUTPUT share.stamp
    COMMAND ${CMAKE_COMMAND} -E rm -rf ${share}
    COMMAND ${CMAKE_COMMAND} -E make_directory ${share}/man/man1 ${share}/bash-completion/completions
            ${share}/zsh/vendor-completions ${share}/zsh/site-functions ${share}/fish/vendor_completions.d
    COMMAND make-manuals ${share}
    COMMAND ${CMAKE_COMMAND} -E touch share.stamp
    DEPENDS make-manuals
    COMMENT "Making manual pages and shell completion")
add_custom_target(manuals ALL DEPENDS share.stamp)

install(DIRECTORY ${share}/ DESTINATION share)
install(FILES ../docs/policy.schema.json DESTINATION share/stockade)
install(FILES ../README.md ../SECURITY.md ../LICENSE DESTINATION share/doc/stockade)
install(DIRECTORY ../docs ../deploy DESTINATION share/doc/stockade)

set(CPACK_GENERATOR DEB TGZ)
set(CPACK_SOURCE_GENERATOR "")
set(CPACK_PACKAGE_FILE_NAME stockade-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "Sandbox that runs untrusted programs on a kernel of its own")
set(CPACK_PACKAGE_DESCRIPTION
    "A program's system calls are served by a confined process in user space.
It needs no root, no daemon, no image and no virtual machine.")
set(CPACK_PACKAGE_CONTACT "The Stockade project" CACHE STRING "The packages' maintainer")
set(CPACK_STRIP_FILES ON)
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS
    OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION admin)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "ca-certificates, git")
set(CPACK_OUTPUT_CONFIG_FILE ${CMAKE_BINARY_DIR}/CPackConfig.cmake)
include(CPack)
