set(generated_root ${PROJECT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated_root})
foreach(name access alert checkup control crash envelope filing fleet heap ingest inspect letter memory query relay
	stack symbols)
	list(APPEND schemas ${CMAKE_CURRENT_SOURCE_DIR}/${name}.proto)
	list(APPEND generated ${generated_root}/proto/${name}.pb-c.c ${generated_root}/proto/${name}.pb-c.h)
endforeach()
pkg_get_variable(protobuf_c_include libprotobuf-c includedir)
add_custom_command(
	OUTPUT ${generated}
	COMMAND ${PROTOC_C} -I ${PROJECT_SOURCE_DIR} -I ${protobuf_c_include} --c_out ${generated_root} ${schemas}
	DEPENDS ${schemas}
	COMMENT "Generating C from the .proto files")

fs_library(proto
	SOURCES ${generated} alerts.c checkup.c clocks.c curve.c exceptions.c inspector.c json.c labels.c message.c orders.c
		quota.c stacks.c stream.c
	USES fs_stack PkgConfig::jansson PkgConfig::libprotobuf-c PkgConfig::libzstd)

add_subdirectory(rpc)
