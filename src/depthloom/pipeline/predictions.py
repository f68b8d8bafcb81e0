from depthloom.pipeline.predict import predictions as predictions  # ALIAS
