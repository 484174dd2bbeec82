Collections:
  - Name: wm_tm
    Paper: "Watermark and Trademark Prompts Boost Video Action Recognition in Visual-Language Models"

Models:
  - Name: wm_tm_ek100_verb_8shot
    In Collection: wm_tm
    Config: configs/wm_tm/ek100_verb_8shot.py
    Metadata: {Architecture: ViT-B-16, Training Data: ek100_verb}
  - Name: wm_tm_folder_8shot
    In Collection: wm_tm
    Config: configs/wm_tm/folder_8shot.py
    Metadata: {Architecture: ViT-B-32, Training Data: folder}
  - Name: wm_tm_hmdb51_8shot
    In Collection: wm_tm
    Config: configs/wm_tm/hmdb51_8shot.py
    Metadata: {Architecture: ViT-B-16, Training Data: hmdb51}
  - Name: wm_tm_list_8shot
    In Collection: wm_tm
    Config: configs/wm_tm/list_8shot.py
    Metadata: {Architecture: ViT-B-32, Training Data: list}
  - Name: wm_tm_ucf101_8shot
    In Collection: wm_tm
    Config: configs/wm_tm/ucf101_8shot.py
    Metadata: {Architecture: ViT-B-16, Training Data: ucf101}
