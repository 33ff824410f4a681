libpostern_a_SOURCES += credstore/keyring.h
libpostern_a_SOURCES += credstore/use.h
libpostern_a_SOURCES += credstore/wallet.h
