cmake_minimum_required(VERSION 3.28.0...3.28.0 FATAL_ERROR)

project(RadPathSeg)

# release/build.py reads these, and puts the published address in place of the example's.
set(EXTENSION_HOMEPAGE "https://example.org/SlicerRadPathSeg")
set(EXTENSION_CONTRIBUTORS "The RadPathSeg project")
set(EXTENSION_DESCRIPTION "Segments abdominal CT, cardiac MRI, brain tumours and colon glands in seconds on a plain CPU. Scores the result, and learns from your corrections. For research use, not a medical device.")
set(EXTENSION_ICONURL "https://example.org/SlicerRadPathSeg/raw/main/Resources/Icons/RadPathSeg.png")
set(EXTENSION_SCREENSHOTURLS "https://example.org/SlicerRadPathSeg/raw/main/docs/pictures/dssegment.png")
set(EXTENSION_DEPENDS "NA")

find_package(Slicer REQUIRED)
include(${Slicer_USE_FILE})

# Copies packages and their data to the folder of the modules.
function(radpathseg_add_packages name)
  list(TRANSFORM ARGN APPEND "/*")
  file(GLOB_RECURSE data RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CONFIGURE_DEPENDS ${ARGN})
  list(FILTER data EXCLUDE REGEX "__pycache__")
  set(scripts ${data})
  list(FILTER scripts INCLUDE REGEX "\\.py$")
  list(FILTER data EXCLUDE REGEX "\\.py$")
  slicerMacroBuildScriptedModule(NAME ${name} SCRIPTS ${scripts} RESOURCES ${data})
endfunction()

radpathseg_add_packages(RadPathSegLibrary radpathseg radpathseg_slicer Resources)
add_subdirectory(training)
add_subdirectory(DSSegment)
add_subdirectory(DRAHistology)

include(${Slicer_EXTENSION_GENERATE_CONFIG})
include(${Slicer_EXTENSION_CPACK})
