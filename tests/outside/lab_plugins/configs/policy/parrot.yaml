_target_: lab_plugins.quiz.Parrot
interface: chat
model: "yes"
tokens: 50
