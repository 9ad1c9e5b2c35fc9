foreach(folder target unwind heap runtime capture trace sample crash discover redact uplink filing core inspect launch
	memory budget relay symbols watch enrol)
	add_subdirectory(${folder})
endforeach()

fs_program(fleetstack-agent SOURCES daemon.c main.c settings.c
	USES fs_enrol fs_supervisor fs_monitor fs_manual fs_agent_relay fs_watch fs_inspect)
