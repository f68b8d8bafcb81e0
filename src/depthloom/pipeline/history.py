from depthloom.pipeline.predict import history_settings as settings, sequences as sequences  # noqa  # ALIAS
