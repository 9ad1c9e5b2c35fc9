# One program full of bugs, built in many ways into targets/corpus/BUILD/. docs/signatures.md describes the builds.
set(libraries cache codec queue)
# The compiler sees some of the bugs.
set(quiet -Wno-infinite-recursion -Wno-use-after-free -Wno-free-nonheap-object $<$<COMPILE_LANGUAGE:CXX>:-Wno-terminate>)

function(corpus_objects name)
	foreach(part program ${libraries})
		if(part STREQUAL "program")
			add_library(corpus-${name}-${part} OBJECT
				failures.c faults.c main.c objects.cpp overflows.c relays.c wrappers.c)
		else()
			add_library(corpus-${name}-${part} OBJECT ${part}.c)
			target_compile_options(corpus-${name}-${part} PRIVATE -fPIC)
		endif()
		target_link_libraries(corpus-${name}-${part} PRIVATE fs_warnings)
		target_compile_options(corpus-${name}-${part} PRIVATE -g -fstack-protector-strong ${quiet} ${ARGN})
		if(NOT name STREQUAL "O2") # the linter needs to see each file only once
			set_target_properties(corpus-${name}-${part} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
		endif()
	endforeach()
endfunction()

# Dropping the DWARF at the link gives the code that leaving out -g would, without compiling it again.
function(corpus_build name objects)
	set(folder ${PROJECT_BINARY_DIR}/targets/corpus/${name})
	add_executable(corpus-${name} $<TARGET_OBJECTS:corpus-${objects}-program>)
	target_link_options(corpus-${name} PRIVATE LINKER:--build-id=sha1 ${ARGN})
	set_target_properties(corpus-${name} PROPERTIES
		OUTPUT_NAME corpus RUNTIME_OUTPUT_DIRECTORY ${folder} LINKER_LANGUAGE CXX)
	set(library_options ${ARGN})
	list(REMOVE_ITEM library_options -no-pie)
	foreach(library ${libraries})
		if("-static" IN_LIST ARGN)
			target_sources(corpus-${name} PRIVATE $<TARGET_OBJECTS:corpus-${objects}-${library}>)
			continue()
		endif()
		add_library(corpus-${name}-lib${library} SHARED $<TARGET_OBJECTS:corpus-${objects}-${library}>)
		target_link_options(corpus-${name}-lib${library} PRIVATE LINKER:--build-id=sha1 ${library_options})
		set_target_properties(corpus-${name}-lib${library} PROPERTIES
			OUTPUT_NAME ${library} LIBRARY_OUTPUT_DIRECTORY ${folder} LINKER_LANGUAGE C)
		target_link_libraries(corpus-${name} PRIVATE corpus-${name}-lib${library})
	endforeach()
endfunction()

set(optimised -O2 -D_FORTIFY_SOURCE=2)
corpus_objects(O0 -O0)
corpus_objects(O2 ${optimised})
corpus_objects(aligned ${optimised} -falign-functions=256)
corpus_objects(calling ${optimised} -fno-optimize-sibling-calls)
corpus_objects(narrow ${optimised} -m32)

corpus_build(O0-g O0)
corpus_build(O0-bare O0 LINKER:--strip-debug)
corpus_build(O0-stripped O0 -s)
corpus_build(O2-g O2)
corpus_build(O2-bare O2 LINKER:--strip-debug)
corpus_build(O2-stripped O2 -s)
corpus_build(O2-g-lld O2 -fuse-ld=lld)
# A static link leaves out the handler for pure virtual calls unless asked, and that bug would die another death.
corpus_build(O2-g-static O2 -static LINKER:-u,__cxa_pure_virtual)
corpus_build(O2-g-shifted aligned -no-pie)
corpus_build(O2-g-no-tail-calls calling)
corpus_build(O2-g-32-bit narrow -m32)
