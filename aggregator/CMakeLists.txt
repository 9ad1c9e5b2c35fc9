foreach(folder signature trend policy store symbols sharing ingest query alert control intake relay access upkeep operate)
	add_subdirectory(${folder})
endforeach()

fs_program(fleetstack-aggregator SOURCES databases.c main.c quotas.c settings.c
	USES fs_manual fs_supervisor fs_ingest fs_control fs_intake fs_relay fs_access fs_upkeep fs_operate fs_monitor
		fs_curve)
