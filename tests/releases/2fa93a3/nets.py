import keras
from keras import layers


def small(shape, classes):
    images = keras.Input(shape)
    maps = layers.ReLU()(layers.BatchNormalization()(layers.Conv2D(4, 3)(images)))
    embedding = layers.GlobalAveragePooling2D()(maps)
    return keras.Model(images, [layers.Dense(classes)(layers.Dropout(0.1)(embedding)), embedding])
