# Copies Abseil's and Highway's shared libraries beside the installed extension. It runs at install
# time, with `built` and `patchelf` set.
#
# A process has one library of each name. So the copies get names of their own, lest they stand in
# for another package's version, or that for them.

file(GET_RUNTIME_DEPENDENCIES MODULES ${built} RESOLVED_DEPENDENCIES_VAR libraries
     PRE_INCLUDE_REGEXES ^libabsl ^libhwy PRE_EXCLUDE_REGEXES .)
set(package "$ENV{DESTDIR}${CMAKE_INSTALL_PREFIX}/warpfold")
file(REMOVE_RECURSE ${package}/_libs)
file(MAKE_DIRECTORY ${package}/_libs)

function(patch file)
  execute_process(COMMAND ${patchelf} ${ARGN} ${file} COMMAND_ERROR_IS_FATAL ANY)
endfunction()

set(renames "")
set(copies "")
foreach(path IN LISTS libraries)
  cmake_path(GET path FILENAME name)
  string(REGEX REPLACE "^lib" libwarpfold_ own_name ${name})
  list(APPEND renames --replace-needed ${name} ${own_name})
  list(APPEND copies ${package}/_libs/${own_name})
  file(COPY_FILE ${path} ${package}/_libs/${own_name})
  file(CHMOD ${package}/_libs/${own_name} PERMISSIONS OWNER_READ OWNER_WRITE GROUP_READ WORLD_READ)
  patch(${package}/_libs/${own_name} --set-soname ${own_name})
endforeach()

cmake_path(GET built FILENAME name)
foreach(file IN LISTS copies)
  patch(${file} ${renames})
  patch(${file} --set-rpath $ORIGIN)
endforeach()
if(copies)
  patch(${package}/${name} ${renames})
  patch(${package}/${name} --set-rpath $ORIGIN/_libs)
endif()
