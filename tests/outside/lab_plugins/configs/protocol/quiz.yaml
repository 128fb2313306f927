_target_: lab_plugins.quiz.Quiz
families: 4
port: 1
