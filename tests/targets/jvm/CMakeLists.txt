# The oldest supported JDK compiles for all. Without it, the tests of the JVM say that they cannot run.
set(jdk /usr/lib/jvm/java-17-openjdk-amd64)
if(NOT EXISTS ${jdk}/bin/javac)
	return()
endif()

file(GLOB sources CONFIGURE_DEPENDS shop/*.java)
set(jar ${PROJECT_BINARY_DIR}/targets/shop-1.4.2.jar)
add_custom_command(OUTPUT ${jar} DEPENDS ${sources}
	COMMAND ${CMAKE_COMMAND} -E rm -rf classes
	COMMAND ${jdk}/bin/javac -J-XX:TieredStopAtLevel=1 -encoding UTF-8 -Xlint:all -Werror -d classes ${sources}
	COMMAND ${jdk}/bin/jar --create --file ${jar} --main-class shop.Server -C classes .)
add_custom_target(shop-jar ALL DEPENDS ${jar})

fs_target(shop-jni jni.c MODULE COMPILE -g)
target_include_directories(shop-jni SYSTEM PRIVATE ${jdk}/include ${jdk}/include/linux)
