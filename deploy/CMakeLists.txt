# The units name the programs by their paths, which are known only when they are installed.
install(CODE "
	set(bin \"${CMAKE_INSTALL_BINDIR}\")
	cmake_path(ABSOLUTE_PATH CMAKE_INSTALL_PREFIX NORMALIZE OUTPUT_VARIABLE prefix)
	cmake_path(ABSOLUTE_PATH bin BASE_DIRECTORY \"\${prefix}\")
	set(units \"${CMAKE_CURRENT_SOURCE_DIR}/systemd\")
	include(\"${PROJECT_SOURCE_DIR}/cmake/InstallUnits.cmake\")")
install(FILES systemd/fleetstack-aggregator.sysusers DESTINATION lib/sysusers.d RENAME fleetstack-aggregator.conf)
