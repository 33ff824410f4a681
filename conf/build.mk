libpostern_a_SOURCES += conf/json_schema.c conf/schema.c conf/schema.h
libpostern_a_SOURCES += conf/yaml.c conf/yaml.h
