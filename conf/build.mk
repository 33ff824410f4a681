libpostern_a_SOURCES += conf/schema.h
libpostern_a_SOURCES += conf/yaml.h
