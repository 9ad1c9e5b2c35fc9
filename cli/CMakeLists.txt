add_subdirectory(inspect)
add_subdirectory(render)
add_subdirectory(export)
add_subdirectory(commands)

fs_program(fleetstack SOURCES main.c USES fs_commands fs_curve)
