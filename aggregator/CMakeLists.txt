foreach(folder signature trend policy store ingest query alert control relay)
	add_subdirectory(${folder})
endforeach()

fs_program(fleetstack-aggregator SOURCES main.c settings.c trust.c USES fs_manual fs_ingest fs_control fs_relay)
